output_dir: demo   # gets a town, a cache and a run folder; the same folder again resumes
seed: 2027         # of the town; the checkpoint was trained on seed 0
scenes: 160
