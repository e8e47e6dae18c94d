-- Find the rows that newer versions restate (repeat or correct), and the overlap evidence for each
-- pair of versions. `matching.py` creates the tables `candidates` and `versions`. A line's `rank`
-- is that of the newest version that contains it, and `first_rank` that of the oldest. Ids are
-- hashes: `number` is the order id, and `row_key` the source's row id.

CREATE TEMP TABLE lines AS FROM candidates
WHERE number IS NULL OR is_busy_minute OR row_key IS NOT NULL OR number IN (
    SELECT number FROM candidates GROUP BY ALL HAVING min(rank) < max(rank));

-- Row ids that recur on dissimilar rows are row numbers or order ids, so they are not used as keys.
UPDATE lines SET row_key = NULL WHERE row_key IS NOT NULL AND rank IN (
    SELECT rank FROM lines WHERE row_key IS NOT NULL
    WINDOW earlier AS (PARTITION BY row_key ORDER BY rank)
    QUALIFY (minute != lag(minute) OVER earlier)::INT + (product != lag(product) OVER earlier)::INT
        + ifnull(customer != lag(customer) OVER earlier, false)::INT
        + ifnull(number != lag(number) OVER earlier, false)::INT
        > (rank != lag(rank) OVER earlier)::INT);

-- Match rows by row id, or else by line or event key. Each new line restates one old line at most.
CREATE TEMP TABLE restated AS
WITH keyed AS (
    SELECT *, ifnull(line, event) AS match_key FROM lines UNION ALL
    SELECT *, event FROM lines WHERE line IS NOT NULL
        AND event IN (SELECT event FROM lines WHERE line IS NULL)),
offered AS (
    SELECT match_key, rank, first_rank, if(first_rank < rank, row, NULL) AS shared_row, line, time,
        customer, amounts, row_key IS NOT NULL AS has_id, count(*) AS line_count
    FROM keyed GROUP BY ALL),
precision AS (SELECT rank, bool_or(time != minute) AS has_seconds FROM lines GROUP BY ALL)
SELECT old.row, old.rank AS older, new.rank AS newer, true AS is_equal, true AS is_named
FROM lines AS old JOIN lines AS new USING (row_key) WHERE old.rank < new.rank
UNION ALL
SELECT old.row, old.rank, new.rank, true, bool_or(old.customer = new.customer)
FROM keyed AS old JOIN offered AS new USING (match_key)
JOIN versions AS version ON version.rank = new.rank
JOIN precision AS old_file ON old_file.rank = old.rank
JOIN precision AS new_file ON new_file.rank = new.rank,
LATERAL (SELECT old.line IS NOT NULL AND new.line IS NOT NULL AS is_order_line),
LATERAL (SELECT CASE
    WHEN is_order_line AND version.is_append THEN [old.amounts, new.amounts]
    WHEN is_order_line OR NOT (old_file.has_seconds AND new_file.has_seconds) THEN [0, 0]
    ELSE [hash(old.time), hash(new.time)] END AS details)
WHERE old.rank < new.rank AND (old.row_key IS NULL OR NOT new.has_id)
    AND CASE WHEN old.rank < new.first_rank THEN true ELSE NOT holds(old.rank, shared_row) END
    AND (match_key = old.line OR NOT is_order_line) AND details[1] = details[2]
    AND ifnull(old.customer = new.customer, true)
GROUP BY old.row, old.rank, new.rank, match_key, old.customer, details[1]
QUALIFY sum(line_count) >= row_number() OVER (
    PARTITION BY old.rank, new.rank, match_key, old.customer, details[1]
    ORDER BY bool_or(old.amounts = new.amounts) DESC, old.row);

CREATE TEMP TABLE orders AS
SELECT rank, number, minute, customer, min(first_rank) AS first_rank,
    list(DISTINCT product) AS products, bool_and(row_key IS NOT NULL) AS has_ids
FROM lines WHERE is_purchase AND number IS NOT NULL GROUP BY ALL;

-- Versions that reuse an order id: it is on two orders that differ in at least two of minute,
-- customer and products.
CREATE TEMP TABLE reusing AS SELECT DISTINCT rank FROM orders WHERE number IN (
    SELECT number FROM orders WINDOW earlier AS (PARTITION BY number ORDER BY rank, minute)
    QUALIFY rank != lag(rank) OVER earlier
        AND NOT ifnull(customer = lag(customer) OVER earlier, false)
        AND (minute != lag(minute) OVER earlier)::INT
            + ifnull(customer != lag(customer) OVER earlier, false)::INT
            + (NOT list_has_any(products, lag(products) OVER earlier))::INT >= 2);

-- Join each old order to the most similar order with its id in each newer version. A reused id is
-- compared within its day only, which keeps the join linear.
CREATE TEMP TABLE collisions AS
WITH old AS (SELECT *, unnest([minute::DATE, NULL]) AS day FROM orders),
new AS (
    SELECT orders.*, is_append OR reusing.rank IS NOT NULL AS is_reusing,
        if(is_reusing, minute::DATE, NULL) AS day
    FROM orders JOIN versions USING (rank) LEFT JOIN reusing USING (rank))
SELECT old.rank AS older, new.rank AS newer, old.number, old.minute, old.customer, new.products,
    is_reusing, new.minute AS new_minute,
    ifnull(old.customer = new.customer, false) AS is_named,
    (old.minute != new.minute)::INT + ifnull(old.customer != new.customer, false)::INT AS moves,
    new.first_rank > old.rank AND NOT list_has_any(old.products, new.products) AS is_swapped,
    if(new.first_rank > old.rank AND moves = 0, (NOT list_has_all(old.products, new.products))::INT
        + (NOT list_has_all(new.products, old.products))::INT, 0) AS partial_sides,
    moves + is_swapped::INT AS differences
FROM old JOIN new ON old.number = new.number AND old.day IS NOT DISTINCT FROM new.day
WHERE old.rank < new.rank AND NOT (old.has_ids AND new.has_ids)
QUALIFY 1 = row_number() OVER (
    PARTITION BY older, newer, old.number, old.minute, old.customer ORDER BY differences, moves);

-- Orders that the start or end of a file may truncate. The file is either a page of one ingest, or
-- a time window, which has every order that the older version has in its period.
CREATE TEMP TABLE cuts AS
SELECT DISTINCT older, newer, minute
FROM collisions JOIN versions AS old ON old.rank = older JOIN versions AS new ON new.rank = newer
WHERE NOT new.has_whole_orders
    AND ((minute = new.first AND old.first < minute) OR (minute = new.last AND old.last > minute))
    AND (old.batch = new.batch OR (old.first < minute AND minute < old.last
      AND NOT is_swapped AND NOT EXISTS (
        SELECT number FROM candidates AS other WHERE other.rank = older AND number IS NOT NULL
            AND other.minute > new.first AND other.minute < new.last
        EXCEPT SELECT number FROM lines WHERE lines.rank = newer)));

-- With the merge key `order`, a version restates all lines of an order that it repeats or corrects.
INSERT INTO restated
SELECT lines.row, older, newer, false, false
FROM collisions LEFT JOIN (SELECT *, true AS is_cut FROM cuts) USING (older, newer, minute)
JOIN lines ON lines.rank = older AND lines.number = collisions.number
    AND lines.minute = collisions.minute AND lines.customer IS NOT DISTINCT FROM collisions.customer
JOIN versions AS old ON old.rank = older JOIN versions AS new ON new.rank = newer
WHERE lines.is_purchase AND new.has_order_key AND differences <= (NOT is_reusing)::INT
    AND ((moves = 1 AND list_contains(products, product))
        OR (new.may_remove AND new.quarantined <= old.quarantined AND is_cut IS NULL));

-- The result has the fields of `OverlapEvidence`.
WITH guests AS (FROM lines WHERE is_purchase AND number IS NULL AND is_anonymous),
facts AS (
    SELECT older, newer, is_equal, is_named FROM restated
    UNION ALL BY NAME
    SELECT older, newer, number, minute,
        partial_sides = 2 OR (partial_sides = 1 AND old.batch = new.batch
            AND old.first < old.last AND new.first < new.last
            AND (old.last = new.first OR new.last = old.first)) AS is_split,
        is_split AND minute IN (old.first, old.last) AND minute IN (new.first, new.last) AS is_cut,
        moves = 1 AND differences = 1 AND NOT is_named AND NOT is_reusing AS is_moved,
        (differences >= 2 OR (new.is_append AND moves = 1)) AND NOT is_named
            AND minute BETWEEN new.first AND new.last
            AND new_minute BETWEEN old.first AND old.last AS is_reused
    FROM collisions
    JOIN versions AS old ON old.rank = older JOIN versions AS new ON new.rank = newer
    UNION ALL BY NAME
    SELECT older, newer, shared.minute, guest_count
    FROM (SELECT first_rank AS older, rank AS newer, min(minute) AS minute, count(*) AS guest_count
          FROM guests WHERE first_rank < rank GROUP BY ALL) AS shared
    JOIN versions AS old ON old.rank = older JOIN versions AS new ON new.rank = newer
    WHERE EXISTS (FROM guests WHERE rank = older AND minute BETWEEN new.first AND new.last)
        AND EXISTS (FROM guests WHERE rank = newer AND first_rank > older
                    AND minute BETWEEN old.first AND old.last))
SELECT older, newer, count(DISTINCT number), count_if(is_equal) > 0, count_if(is_named) > 0,
    count_if(is_reused) > 0, count_if(is_split) > 0, count_if(is_cut) > 0, count_if(is_moved) > 0,
    max(guest_count), min(minute) FILTER (is_split OR is_moved OR guest_count > 0)
FROM facts GROUP BY ALL ORDER BY ALL;
