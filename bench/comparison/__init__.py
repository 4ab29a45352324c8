"""What bench/compare, bench/jobs and bench/builds share."""
