"""The public names whose home is a lower package. `lazy_loader` looks only within this one."""
