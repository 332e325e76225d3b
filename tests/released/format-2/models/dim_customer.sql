SELECT id AS BK_customer, city FROM customer
