name: grid
workers: auto
keep: null
