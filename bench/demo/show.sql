-- Print one search, its results and its plan.  The caller sets title, question,
-- operator and labels.

SELECT format('== %s, nearest to "%s"', :'title', question) AS heading,
       format($$SELECT word, left(gloss, 70) AS gloss FROM items
WHERE labels %s %L
ORDER BY embedding <=> (SELECT embedding FROM questions WHERE id = %s) LIMIT 5$$,
              :'operator', :'labels', id) AS query
FROM questions WHERE id = :question \gset

\echo
\echo :heading
\echo
\echo :query;
\echo
:query;
EXPLAIN (ANALYZE, BUFFERS OFF, COSTS OFF, TIMING OFF, SUMMARY OFF) :query;
