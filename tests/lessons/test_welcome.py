import re

from scipy import stats

from gridbayes.course.lessons.welcome.simulator import Cafe


def test_the_cafe_follows_the_beta_distribution(wander, says):
    for cafe in [*wander(Cafe), Cafe(6, 2, 70), Cafe(0, 0, 50)]:
        exact, usual = stats.beta(1 + cafe.good, 1 + cafe.bad), cafe.usual / 100
        assert says(cafe.better, exact.sf(usual))
        assert says(re.search(r"[\d.]+%", cafe.status())[0], exact.mean())
        advice = "Try the new" if exact.mean() > usual else "Stay with"
        assert ("toss-up" if abs(exact.mean() - usual) < 1e-9 else advice) in cafe.status()
