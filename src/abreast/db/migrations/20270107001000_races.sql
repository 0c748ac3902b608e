-- The API's `RaceStatus`. Each run derives it again from the saved cells.
alter table experiments add race jsonb;
