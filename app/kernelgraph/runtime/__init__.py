"""From a plan to results, in this process."""
