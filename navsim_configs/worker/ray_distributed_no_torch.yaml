defaults:
  - ray_distributed
