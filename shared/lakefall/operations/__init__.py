"""The use cases, each written once for the command line, Python, HTTP and the Function App."""
