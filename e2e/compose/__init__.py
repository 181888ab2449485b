"""Runs the image and docker-compose.yml on a Docker engine."""
