"""The replay that every learner uses. numpy only."""
