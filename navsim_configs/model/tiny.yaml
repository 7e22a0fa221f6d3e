defaults:
  - paper
  - _self_

preset: tiny
