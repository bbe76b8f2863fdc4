-- One search with each kind of filter.

CREATE FUNCTION labels_named(VARIADIC names text[]) RETURNS int[]
  RETURN ARRAY(SELECT id FROM labels WHERE name = ANY (names) ORDER BY id);

\set columns word

\set question 1
\set title 'AND: both a carnivore and a domestic animal'
SELECT format('labels @> %L', labels_named('carnivore', 'domestic_animal')) AS filter \gset
\ir show.sql

\set question 2
\set title 'OR: a bird or a mammal'
SELECT format('labels && %L', labels_named('bird', 'mammal')) AS filter \gset
\ir show.sql

\set question 3
\set title 'Equality: exactly the labels of "vermouth"'
SELECT format('labels = %L', labels) AS filter FROM items WHERE word = 'vermouth' \gset
\ir show.sql

\set question 2
\set title 'A range: in German and published after 2024 (made-up columns)'
\set filter 'lang = ''de'' AND published > ''2024-12-31'''
\set columns 'word, lang, published'
\ir show.sql
