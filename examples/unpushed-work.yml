# routines add examples/unpushed-work.yml --cwd ~/src
description: Name the checkouts whose work exists only on this machine.
schedule: "30 16 * * mon-fri"
grace: 2h # After that the day is over, and tomorrow's run will do.
cwd: ~/src
command: |
  for checkout in */.git; do
    [ -e "$checkout" ] || continue
    name=${checkout%/.git}
    changed=$(git -C "$name" status --porcelain | wc -l)
    unpushed=$(git -C "$name" log --branches --not --remotes --oneline | wc -l)
    if [ $((changed + unpushed)) -gt 0 ]; then
      echo "$name: $((changed)) changed files, $((unpushed)) unpushed commits"
    fi
  done
