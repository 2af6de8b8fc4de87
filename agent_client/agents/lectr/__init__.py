"""Learning to coordinate and teach (Omidshafiei et al. 2019): each agent asks for actions and advises them."""
