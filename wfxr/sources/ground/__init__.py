"""What lies on the ground or hides it: imagery, terrain, covariates and masks."""
