-- The part of an answer that a check compared, such as its final number.
alter table cell_scores add column extracted text;
