"""Multi-view fusion for a fixed rig: data association, triangulation, 3D tracking and re-identification."""
