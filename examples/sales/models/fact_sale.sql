SELECT d.order_id, d.line, h.customer_id, d.sku, h.ordered_at,
    d.quantity, d.quantity * d.unit_price AS amount
FROM detail AS d
JOIN header AS h ON h.order_id = d.order_id
