"""Link a program in several ways that leave its instructions as they are."""
