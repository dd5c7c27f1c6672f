"""One small rule a finding. A rule reads `Facts` and touches no data."""
