"""What every part uses: errors, progress, limits on memory."""
