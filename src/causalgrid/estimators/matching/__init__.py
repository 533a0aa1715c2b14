"""Matching cells before a fit takes differences."""
