data_root: null
maps_root: null
cache_dir: null
navsim_log_path: null
original_sensor_path: null
sensor_blobs_path: null
synthetic_scenes_path: null
synthetic_sensor_path: null
