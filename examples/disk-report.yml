# routines add examples/disk-report.yml
description: How full the disk is, each morning.
schedule: "0 9 * * *"
timeout: 1m
env:
  WARN_AT_PERCENT: 90
command: |
  df -Pk "$HOME" | awk -v limit="$WARN_AT_PERCENT" 'NR == 2 {
    printf "The disk that holds your home is %s full, with %.1f GB free.\n", $5, $4 / 1048576
    if ($5 + 0 >= limit) print "Time to clean up."
  }'
