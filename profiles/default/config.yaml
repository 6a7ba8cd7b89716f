keep-going: true # one failed cell does not stop the others
rerun-incomplete: true # after a kill, redo the jobs that were running
max-checksum-file-size: 0 # go by time alone: a partial store is dated 1970, to be redone
scheduler: greedy # the default solves an integer program each time a job ends
show-failed-logs: true
quiet: [host, reason]
