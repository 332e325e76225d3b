entities:
  item:
    path: item/{date}/*.csv
    complete_on: _SUCCESS
    key: [k]
    columns: {k: text(20), v: text(40)}
  stock:
    path: stock/{date}.csv
    key: [k]
    columns: {k: text(20), v: text(40)}
  customer:
    path: customer/{date}.csv
    key: [id]
    columns: {id: text(8), city: text(40)}
  sale:
    path: sale/{date}.csv
    key: [id]
    history: scd1
    columns: {id: int, customer: text(8), sold_at: timestamp, amount: "decimal(9,2)"}
    checks:
      - range: {column: amount, min: 0}
        action: set_aside
  price:
    path: price/{date}.csv
    key: [id]
    load: full
    history: versioned
    columns: {id: int, token: uuid, rate: float}
pipelines:
  shop:
    mandatory: [item, stock]
  mart:
    optional: [customer, sale, price]
    models:
      dim_customer:
        kind: dimension
      fact_sale:
        kind: fact
        key: [id]
        at: sold_at
        dimensions:
          customer_sk: {dimension: dim_customer, match: {customer: BK_customer}}
      sales_by_city:
        kind: table
