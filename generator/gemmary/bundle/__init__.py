"""The bundle format and the records that it stores."""
