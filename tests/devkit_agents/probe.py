"""An agent of the tests' own for either devkit. It imports the real one."""

import numpy as np
import torch
from navsim.agents.abstract_agent import AbstractAgent
from navsim.common.dataclasses import SensorConfig, Trajectory
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling


class Probe(AbstractAgent):
    lidar = False

    def __init__(self, poses=8, horizon=4.0, noise=0.0, future=False, crash_above=1e9, checkpoint_path=None, logs=None):
        torch.nn.Module.__init__(self)  # AbstractAgent's arguments differ between the versions
        self.requires_scene, self.noise, self.crash_above = future, noise, crash_above
        self.sampling = TrajectorySampling(num_poses=poses, time_horizon=horizon)
        self.gain, self.checkpoint_path = torch.nn.Parameter(torch.ones(())), checkpoint_path

    def name(self):
        return "probe"

    def initialize(self):
        if self.checkpoint_path:
            self.load_state_dict(torch.load(self.checkpoint_path))

    def get_sensor_config(self):
        sensors = SensorConfig.build_no_sensors()
        sensors.cam_f0, sensors.lidar_pc = [1, 3], self.lidar
        return sensors

    def compute_trajectory(self, agent_input, scene=None):
        self.seen = agent_input
        if scene:
            assert scene.map_api.get_available_map_objects()
            return scene.get_future_trajectory(8)
        speed = agent_input.ego_statuses[-1].ego_velocity[0] * self.gain.item()
        if speed > self.crash_above:
            raise RuntimeError("too fast")
        poses = self.noise * torch.randn(self.sampling.num_poses, 3).numpy()
        poses[:, 0] += speed * self.sampling.interval_length * np.arange(1, len(poses) + 1)
        return Trajectory(poses, self.sampling)
