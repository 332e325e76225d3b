# The test suite on DuckDB and on a SQL Server container. This workflow has not run yet.
name: SQL Server

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    services:
      sql:
        image: mcr.microsoft.com/mssql/server:2022-latest
        ports: ["127.0.0.1:1433:1433"]
        env:
          ACCEPT_EULA: "Y"
          MSSQL_SA_PASSWORD: Run-${{ github.run_id }}-only
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -U sa -P \"$MSSQL_SA_PASSWORD\" -Q 'SELECT 1'"
          --health-interval 5s
          --health-retries 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: sudo apt-get update && sudo apt-get install -y unixodbc libsqliteodbc
      - run: python dev.py test -m ""
        env:
          LAKEFALL_TEST_SQL: Server=127.0.0.1,1433;UID=sa;PWD=Run-${{ github.run_id }}-only;TrustServerCertificate=yes
