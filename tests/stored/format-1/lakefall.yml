entities:
  stock: {path: "stock/{date}.csv", key: [k], load: full, columns: {k: text(20), v: text(40)}}
  sale: {path: "sale/{date}.*", key: [k], bad_rows: 50%, columns: {k: text(20), n: int}}
  note: {path: "note/{date}.csv.gz", key: [k], columns: {k: text(20), v: text}}
  visit: {path: visit.csv, history: append, columns: {k: text(20)}}
  step: {path: "step/{date}.csv", key: [k], columns: {k: text(20), v: text(40)}}
  left: {path: "left/{date}.csv", key: [k], columns: {k: text(20), v: text(40)}}
  right: {path: "right/{date}.csv", key: [k], columns: {k: text(20), v: text(40)}}
pipelines:
  shop: {optional: [stock, sale, note, visit]}
  slow: {mandatory: [step], sync: first_new_date}
  pair: {mandatory: [left, right]}
