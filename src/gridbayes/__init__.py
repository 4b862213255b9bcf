"""From uncertainty to a decision with Bayes' theorem."""
