-- EXPLAIN's text. The figures that vary are masked; test_explain.py checks them.
CREATE TABLE t (id int, v vector(2), labels int[]) WITH (autovacuum_enabled = off);
INSERT INTO t SELECT n, ARRAY[n % 50, n / 50], ARRAY[n % 4] FROM generate_series(1, 2000) n;
CREATE INDEX i ON t USING fannroute (v, labels) WITH (engines = 'ivf');
ANALYZE t;

CREATE FUNCTION masked(options text, query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	FOR line IN EXECUTE format('EXPLAIN (COSTS OFF, BUFFERS OFF, %s) %s', options, query) LOOP
		CONTINUE WHEN line ~ '^(Planning|Execution) Time';
		line := regexp_replace(line, ' \(actual .*\)', '');
		line := regexp_replace(line, '(Scored: |Fetches: |Searches: |qps=|LID Mean: |Remoteness: |Affinity: |Crowding: )[\d.]+', '\1N', 'g');
		RETURN NEXT regexp_replace(line, '(Time: |Recall: |recall=)\d+\.\d{3,}', '\1N.NNN', 'g');
	END LOOP;
END
$$;
\set query 'SELECT id FROM t WHERE labels @> ''{1}'' ORDER BY v <-> ''[7,7]'' LIMIT 5'
\pset tuples_only on
\pset format unaligned

SET fannroute.recall_target = 1;
EXPLAIN (COSTS OFF) :query;
RESET fannroute.recall_target;

-- Leave one effort, so that no timing decides what is shown.
UPDATE fannroute.benchmark SET effort = 40, recall = 0.99, margin = 0, qps = 1e9
WHERE index_name = 'i'::regclass AND engine = 'ivf';
EXPLAIN (COSTS OFF) :query;
SELECT masked('ANALYZE', :'query');
SELECT masked('VERBOSE', :'query');

-- Without timings, the output can be kept in a test such as this.
SELECT masked('ANALYZE, TIMING OFF, SUMMARY OFF', :'query');

-- The route depends on the parameters, so a generic plan has none.
SELECT masked('GENERIC_PLAN', 'SELECT id FROM t WHERE labels @> $1 ORDER BY v <-> $2 LIMIT $3');

SET fannroute.enable = off;
EXPLAIN (COSTS OFF) :query;

DROP TABLE t;
DROP FUNCTION masked;
