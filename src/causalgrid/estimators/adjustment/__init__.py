"""Effects under observed confounding: weighting, matching, doubly robust, and uplift."""
