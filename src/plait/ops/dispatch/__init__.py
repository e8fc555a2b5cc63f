"""From a call to a task: binding, planning, and the plan cache in `native/`."""
