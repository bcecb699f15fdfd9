-- A key pins one partition, also through a join and inside a subquery.
SELECT c_name FROM shop.customer WHERE shop.customer.c_id = 11
SELECT o_total FROM orders JOIN customer ON o_customer = c_id JOIN nation ON n_id = c_nation WHERE c_id = 11
SELECT (SELECT SUM(o_total) FROM orders WHERE o_customer = c_id) FROM customer WHERE c_id = 11
-- IN and OR prune; an OR with another column does not.
SELECT c_name FROM customer WHERE c_id IN (1, 4) OR c_id = 5
SELECT c_name FROM customer WHERE c_id = 1 OR c_nation = 3
-- A colocated join is one fragment with its partial aggregate, wherever its tables stand.
SELECT n_name, AVG(o_total) FROM orders, nation, customer WHERE o_customer = c_id AND c_nation = n_id GROUP BY n_name
-- Groups on the shard key are whole, so HAVING and the top rows are pushed too.
SELECT o_customer, COUNT(*) AS n FROM orders GROUP BY o_customer HAVING n > 5 ORDER BY n DESC LIMIT 10, 5
-- An outer join that preserves a broadcast table must not run once per partition.
SELECT n_name, c_name FROM nation LEFT JOIN customer ON c_nation = n_id
-- outer_to_inner, and its near miss.
SELECT n_name, c_name FROM nation LEFT JOIN customer ON c_nation = n_id WHERE c_name > 2
SELECT n_name FROM nation LEFT JOIN customer ON c_nation = n_id WHERE c_name IS NULL
-- push_filters: ON filters the right side of an outer join, but not the left.
SELECT c_id, body FROM customer LEFT JOIN note ON id = c_nation AND body = 1 AND c_name = 2
-- factor_or finds the join condition.
SELECT COUNT(*) FROM orders, customer WHERE (o_customer = c_id AND o_total = 1) OR (o_customer = c_id AND c_name = 2)
-- Misaligned joins: broadcast, shuffle, and a merge of two inputs too large for memory.
SELECT COUNT(*) FROM customer JOIN orders ON o_total = c_id WHERE c_nation = 1
SELECT SUM(o_total) FROM orders JOIN shipment ON s_order = o_id
SELECT s_order FROM shipment JOIN parcel ON p_id = s_id
SELECT c_id FROM customer FULL JOIN note ON id = c_id
-- lift_correlation; share_outer takes its near miss.
SELECT c_id FROM customer WHERE NOT EXISTS (SELECT * FROM orders WHERE o_customer = c_id)
SELECT c_id, (SELECT COUNT(*) FROM orders WHERE o_total = c_nation) FROM customer
SELECT c_id, (SELECT o_id FROM orders WHERE o_total < c_nation ORDER BY o_total LIMIT 1) FROM customer
SELECT c_id FROM customer WHERE c_nation NOT IN (SELECT o_total FROM orders)
-- prune_columns drops the sort and the unused column.
SELECT COUNT(DISTINCT c_nation) FROM (SELECT c_nation, c_name + 1 AS x FROM customer ORDER BY x) d
-- Windows, set operations and recursion.
SELECT RANK() OVER (PARTITION BY o_customer ORDER BY o_total), SUM(o_total) OVER (ORDER BY o_id ROWS 1 PRECEDING) FROM orders
SELECT c_nation FROM customer UNION SELECT n_id FROM nation ORDER BY 1
WITH RECURSIVE up (k) AS (SELECT 1 UNION ALL SELECT c_nation FROM up JOIN customer ON c_id = k) SELECT k FROM up
