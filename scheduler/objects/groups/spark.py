"""A Spark driver makes its executors, of which its PodGroup has only the sum in `minResources`."""

import math

from scheduler.objects.groups.stages import GangSoFar, LaterMembers, in_parts

LABEL = "spark-role"


def later_members(gang: GangSoFar) -> list[LaterMembers]:
    driver = gang.members[0]
    if (
        driver.labels.get(LABEL) != "driver"
        or driver.finished
        or not (total := gang.beyond([driver]))
    ):
        return []
    parts, left = in_parts(driver, total), gang.beyond(gang.members)
    # Executors ask for more memory than is declared, so the share that is least used up counts.
    share = max(left.get(name, 0) / total[name] for name in total)
    return [parts._replace(number=math.ceil(round(parts.number * share, 6)))]
