maxlenratio: 10.0
num_workers: 0
