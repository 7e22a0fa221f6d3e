from pathlib import Path

from setuptools import find_namespace_packages, setup

setup(
    name="dawn-agent",
    version="0.1.0",
    description="The DAWN driving planner as a NAVSIM agent, with a fast and exact PDMS and EPDMS evaluator",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.9",
    packages=find_namespace_packages(
        include=["dawn_agent*", "navsim_configs*", "hydra_plugins*"], exclude=["*.__pycache__"]
    ),
    package_data={"": ["*.yaml", "*.j2", "*.js", "*.css", "*.safetensors", "py.typed"]},
    # Lower bounds admit NAVSIM's pins. Never add "navsim": on PyPI that name is an unrelated package.
    install_requires=[
        "filelock>=3.12",
        "huggingface_hub>=0.20",
        "hydra-core>=1.2",
        "jinja2>=3.0",
        "matplotlib>=3.6",
        "numba>=0.60",
        "numpy>=1.23.4",
        "pandas>=1.5",
        "pillow>=9.1",
        "psutil>=5.9",
        "pyogrio>=0.8",
        "pyproj>=3.4",
        "pytorch-lightning>=2.2",
        "pyyaml>=6.0",
        # Only these are known to stay on loopback when started as runs/pool.py starts them.
        "ray==2.51.*; python_version < '3.11'",
        "ray==2.61.*; python_version >= '3.11'",
        "rich>=13",
        "safetensors>=0.4",
        "scipy>=1.10",
        "shapely>=2.0",
        "tensorboard>=2.16",
        "torch>=2.0.1",
    ],
    extras_require={
        "test": [
            "import-linter",
            "mypy",
            "opencv-python-headless",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "transformers",
            "types-PyYAML",
        ]
    },
    entry_points={"console_scripts": ["dawn = dawn_agent.cli:main"]},
)
