# dawn compare A B [key=value ...] gives B minus A, scene by scene. Each is a run folder or a CSV of the devkit's.
defaults:
  - folders
  - _self_

protocol: null          # one or a list; by default all that both sides have
format: text            # or markdown, latex
show: 10                # tokens named in each list: fixed, broken, on one side only, crashed
output_path: null       # a CSV file to write, with every scene's change
train_test_split: null  # gives the logs of two CSVs' scenes, so that intervals resample logs; needs the data root
