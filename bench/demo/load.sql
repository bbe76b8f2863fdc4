-- Load the sample and index it.

SET client_min_messages = warning;
SET maintenance_work_mem = '256MB';
CREATE EXTENSION fannroute CASCADE;

CREATE FUNCTION from_digits(digits text) RETURNS vector
  RETURN string_to_array(digits, NULL)::int[]::vector - array_fill(4, '{384}')::vector;

CREATE TABLE labels (id int, name text);
CREATE TEMP TABLE raw_items (id serial, word text, gloss text, labels int[], digits text);
CREATE TEMP TABLE raw_questions (id serial, question text, digits text);
\copy labels FROM PROGRAM 'gzip -dc sample/labels.gz'
\copy raw_items (word, gloss, labels, digits) FROM PROGRAM 'bash -c "paste <(gzip -dc sample/items.gz) <(gzip -dc sample/vectors.gz)"'
\copy raw_questions (question, digits) FROM PROGRAM 'gzip -dc sample/questions.gz'

CREATE TABLE questions AS
  SELECT id, question, from_digits(digits) AS embedding FROM raw_questions;

-- The comparison searches for these, so they stay out of the table.
CREATE TABLE held_out AS
  SELECT id, from_digits(digits) AS embedding FROM raw_items WHERE id % 200 = 0;

-- WordNet has neither languages nor dates, so these are made up.
CREATE TABLE items AS
  SELECT id, word, gloss, labels, (ARRAY['de', 'en', 'en', 'es', 'fr'])[id % 5 + 1] AS lang,
         date '2017-01-01' + id * 7919 % 3653 AS published,
         from_digits(digits)::vector(384) AS embedding
  FROM raw_items WHERE id NOT IN (SELECT id FROM held_out);

SELECT format('Loaded %s WordNet definitions of animals, plants, foods, body parts and things.',
              to_char(count(*), 'FM999,999')) AS loaded
FROM items \gset
\echo :loaded
\echo 'Each has an embedding of 384 dimensions, and labels: its category and what it is a kind of.'
\echo 'Each also has a language and a date of publication, both made up.'
\echo

\set ECHO queries
\timing on
CREATE INDEX ON items USING fannroute (embedding vector_cosine_ops, labels, lang, published);
\timing off
\set ECHO none
VACUUM ANALYZE items;
