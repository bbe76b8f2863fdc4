-- Print one search, its results and its plan.  The caller sets title, question,
-- columns and filter.

SELECT format('== %s, nearest to "%s"', :'title', question) AS heading,
       format($$SELECT %s, left(gloss, 70) AS gloss FROM items
WHERE %s
ORDER BY embedding <=> (SELECT embedding FROM questions WHERE id = %s) LIMIT 5$$,
              :'columns', :'filter', id) AS query
FROM questions WHERE id = :question \gset

\echo
\echo :heading
\echo
\echo :query;
\echo
:query;
EXPLAIN (ANALYZE, BUFFERS OFF, COSTS OFF, TIMING OFF, SUMMARY OFF) :query;
