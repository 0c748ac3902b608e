"""Usage and cost accounting: the ledger, the monthly spending caps and the metrics."""
