-- The outcome counts of a stopped experiment, and the version of the results that they were
-- computed from. The list of experiments fills them, so that it reads each experiment's cells once.
alter table experiments add cached_tallies jsonb, add cached_tallies_version text;
