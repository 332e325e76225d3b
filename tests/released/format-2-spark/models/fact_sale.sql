SELECT id, customer, sold_at, amount FROM sale
