"""Do in LightGBM what its built-in loss would do, and refuse what would go wrong beside ours."""
