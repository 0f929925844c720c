"""Where the Gaussians live and are rendered."""
