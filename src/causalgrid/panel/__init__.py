"""From inputs to a panel: its grid, periods, variables and ledger."""
