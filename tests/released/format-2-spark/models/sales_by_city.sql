SELECT c.city, SUM(f.amount) AS amount
FROM fact_sale AS f JOIN dim_customer AS c ON c._sk = f.customer_sk
GROUP BY c.city
