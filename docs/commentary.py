"""The sentences around the generated results. Read them against the tables after a new run."""

INTRODUCTIONS = {
    "replication": """
# Replication

`make replication` tests each written claim of both papers, and can be stopped and resumed. It needs
about 115 minutes of one core. 80 of them go on studies that are timed one run at a time, and the
rest can share cores. Other work ran on the second core while the seconds below were taken. The claims
stand in `experiments/`, beside their studies. They are judged on seeds from 10,000 up, which no
figure draws and nothing was tuned on.

The texts that we worked from lack their figures and leave settings out. A failed claim has failed
under [our](atdmc.md#departures-from-the-paper) [choices](grl.md#departures-from-the-paper).
Rows that start with "Tuned" or "Control" are our own questions, not the papers'.
""",
    "extensions": """
# Results beyond the papers

`make extensions` runs these studies of [the added methods](extensions.md). Their seconds are from one
core of an AMD EPYC (Zen 1), with other work on the second. [The replication](replication.md#tuned-boyan) sets `auto` against fully tuned learners.
""",
    "published": """
# Published results, redrawn

`make published` runs other people's experiments with tdax's [learners and problems](linear.md), in
about 10 minutes on two cores. The column "Paper" has their number. Those of Ghiassian et al. (2020) and
Ghiassian and Sutton (2021) were read off their plots. The textbook is Sutton and Barto (2018), whose
set-ups and numbers we have second-hand. Nothing
was tuned towards a number: steps are chosen by their own scores, on other seeds.
""",
    "minatar": """
# MinAtar

`make minatar` trains [the three network agents](networks.md) on gymnax's five games, for a million steps
and three seeds. It goes on from checkpoints. gymnax's games have fewer actions than the originals, a time
limit and no sticky actions, so Young and Tian's (2019) scores, read off their plots, are only a guide.
""",
    "field": """
# The correction and auto, judged

`make field` asks two questions on [the field's problems](linear.md#problems), in about 15 minutes on
two cores. Each tuned learner gets its best `alpha`, `lam` and `decay` for each problem, from one grid and
on seeds of its own. With ATDMC it also chooses among four values of `beta`.

**Does the correction help a tuned learner?** Seldom by much. It cuts TD(λ)'s error by a tenth on Four
Rooms and gains under 1% on every other problem here. It helps GTD(λ) by up to a seventh. In control it gains only on
the cliff.

**Does `auto`, with nothing tuned, match them?** Nearly. The table divides its mean error by theirs.

| Problems | Tuned TD(λ): median | Tuned TD(λ): worst | SwiftTD: median |
|---|---|---|---|
| The field's nine | 1.07 | 1.17 | 0.37 |
| 24 random ones | 0.83 | 1.23 | 0.54 |
| All 33 | 0.86 | 1.23 | 0.50 |

It does worse on [ATDMC's own walk](replication.md#tuned-walk), where the ratio of errors at episodes'
ends is 3.2.

The random problems come from the generator that `auto` was developed on, with new seeds. An earlier
draw of 24 had a worst ratio of 1.8, so four of those joined the development set and these were drawn
afresh. SwiftTD has one setting throughout, the best of 81 on 12 other random problems. It was made
for on-policy problems, and most of these are not.

In control `auto` is within 5% of tuned Sarsa(λ) or better, here and on
[Mountain Car](replication.md#tuned-mountain-car) and [CartPole](replication.md#tuned-cartpole). Its
constants were chosen on those two, Acrobot and the cliff, with other seeds. Only the windy gridworld and
access control were new to it.
""",
}

NOTES = {
    "atdmc-fig1": """The TD target starts near the first reward and climbs as values spread back
        from the end. The return has the right mean from the first episode. This is the paper's
        motive, and it is sound.""",
    "atdmc-eq17": """With an unbiased target of unit variance, the simulated squared error follows
        equation 17, both while it falls and at its floor of alpha / (2 - alpha).""",
    "atdmc-fig4": """All four learners are accelerated, GTD by far the most, and the first
        correction already shows. The price is noise: TD(0) and GTD2 end with a larger error when
        corrected.""",
    "atdmc-fig6": """With sound importance weights, the correction speeds up all four learners.
        Equation 24 helps the three slow ones and then holds them at its bias, and it harms ETD(λ).
        HTD(λ) is neither the fastest nor the least accurate at these steps, though both
        corrections make it more accurate.""",
    "atdmc-literal-features": """As written, with features of √k and a step of 0.5, every run of
        every learner diverges. The paper's figure cannot have come from these settings.""",
    "atdmc-literal-step": """With features of 1/√k and the text's step, TD(λ) and ETD(λ) still blow
        up. GTD(λ) and HTD(λ) are stable and fast, and equation 24 only adds its bias.""",
    "atdmc-eq24": """Alone, equation 24 settles at a wrong value: it weights the last step of each
        return only, so at gamma = 1 it aims at 1.2 where the value is 1. The default correction's
        error keeps falling.""",
    "atdmc-fig7": """The gain is clear at small steps, shrinks to a few percent near the best step,
        and is gone at the largest.""",
    "atdmc-fig8": """At the smaller steps, a middle beta beats both none and a large one. The gain
        is a few percent, and the loss from too large a beta is greater.""",
    "atdmc-fig9": """Small steps gain. From the middle of the grid on, the difference is within the
        noise, and 200 seeds cannot rule out a gain of 5% at the largest step.""",
    "atdmc-fig10": """The curves have the paper's shape, with their least values inside the grid.
        The claims name the grid's middle beta, and only some of those gaps are resolved.""",
    "atdmc-memory": """The state grows in step with the table: two more vectors and a log of fixed
        length. It does not depend on the episode's length.""",
    "tuned-boyan": """With a decaying step and traces, plain TD(λ) is three times better than at the
        paper's settings. ATDMC still gains on it, by under a tenth, and rescues GTD and GTD2.
        Untuned `auto` does too, but its error is a tenth above that of tuned TD(λ) and TDC. Plain
        GTD and GTD2 win at an edge of the grid, so a wider one might narrow their gaps.""",
    "tuned-walk": """Tuned ATDMC beats each tuned learner in mean error, though plain TD(λ) and
        ETD(λ) end lower. The returns here have no noise but that of the importance weights, which
        favours it. `auto` loses to every tuned learner: `td+auto` is about one episode behind
        TD(λ), where each early episode cuts the error to a third.""",
    "tuned-mountain-car": """Once the plain learner has a tuned trace and a decaying step, ATDMC
        adds nothing that can be measured. `auto`, untuned, gains about an eighth.""",
    "tuned-cartpole": """The three are level, and all near the least possible score of 100. Runs
        here last 300 episodes. The tuned learners are best at the grid's largest `alpha` and `lam`,
        so a wider one might gain a little.""",
    "grl-samples": """The KL term nearly halves the generated transitions' error under the true dynamics.
        A generator that draws its own actions and flags matches the data's marginals far worse,
        which is why ours is told them.""",
    "grl-fig5": """Neither agent holds the pole for good, so no mean curve converges, as the
        paper's did. Run by run, the episodes to converge are too scattered to tell the agents
        apart. GRL's mean return is half DQN's, and refitting the GAN makes a whole run six times
        slower. The seconds to converge show less of that gap, since two runs in five never converge
        and are censored at one limit for both agents.""",
    "grl-fig6": """The start episode makes no difference that 50 seeds can see, and most runs do
        not converge within 150 episodes. The larger rate is slower, not faster: nine in ten of its
        runs never converge. It is not measurably noisier.""",
    "grl-fig8": """The two agents learn alike and fluctuate alike, and a whole run of GRL takes nearly
        four times as long. A few runs of each never find the goal, which holds the mean curves up.""",
    "grl-fig9": """Starting earlier does not help measurably, in episodes or in seconds.""",
    "grl-controls-cartpole": """Even perfect samples gain under a fifth, which 50 seeds cannot
        resolve, so a better GAN has little to offer. GRL's time would buy DQN six updates a step,
        but on 30 other seeds more updates only harm it. The best DQN that fits is therefore the
        plain one, which needs a sixth of the time, and GRL does not beat it.""",
    "grl-controls-mountain-car": """No source of samples makes a clear difference, not even the true
        dynamics. Of 1, 2 and 4 updates a step, 30 other seeds picked 2, narrowly. That DQN takes half
        of GRL's time for a whole run, and leads it by a gap that 50 seeds cannot resolve.""",
    "auto-boyan": """With no settings, `auto` more than halves the error that ATDMC has at the
        paper's, for every learner.""",
    "auto-walk": """`auto` cuts the three slow learners' error to a quarter of ATDMC's or less.
        ETD(λ) is already fast at the paper's settings. With `auto` it ends lower, but its slower
        start costs it the mean.""",
    "auto-mountain-car": """`auto` is better at every step, and no run diverges. The claims average
        over the steps.""",
    "auto-cartpole": """`auto` is better at every step and far less sensitive to it. The least
        possible score is 100.""",
    "continuing-discounted": """Against exact values, ATDMC and `auto` both remove the early error
        at once. ATDMC then stays at a floor that plain TD(0) goes on to pass.""",
    "continuing-cut": """Random cuts reach the same values. Their returns are noisier than
        discounted ones, so the floor is higher.""",
    "continuing-average": """ATDMC helps early and loses over the whole run: undiscounted returns
        over a window are noisy, and plain differential TD is already quick here. `auto` gains
        throughout.""",
    "baselines-boyan": """LSTD(λ) is the bound. The tuned incremental methods lie close together
        above it, with true online TD(λ) the nearest. `auto` is not tuned.""",
    "baselines-mountain-car": """With `alpha` and `lam` tuned, true online Sarsa(λ) and replacing
        traces are level, and untuned `auto` beats both.""",
    "baselines-baird": """TD(0) diverges in every run, and the gradient methods in none. Their RMSE
        falls very slowly, because the projected error is nearly flat along what remains.""",
    "fast-dqn-cartpole": """`fast-dqn` converges in about a sixth of DQN's episodes, and in fewer
        steps and seconds. It still drops the pole now and then afterwards.""",
    "fast-dqn-mountain-car": """`fast-dqn` converges within a few episodes of the least possible
        score, which is 10.""",
    "tdrc-walks": """Five of the six learners lie within 15% of their published areas, or on that
        line, and TD's best steps are the published ones. All of our areas are a little larger. GTD2
        misses on two walks; [its second step](#tdrc-walks-eta) accounts for that.""",
    "tdrc-walks-constant": """The authors' script uses constant steps, and we could not confirm that
        their plot shows Adagrad. With constant steps the areas are an eighth to a half too large
        and TD's best steps are not theirs, so Adagrad is the likelier reading.""",
    "tdrc-boyan": """The published areas are multiples of TDRC's. The order is theirs, TD agrees,
        and GTD2 and TDC lie at the ends of the 15%. Every learner is best at the largest step that
        their protocol allows. Their script also scores with a model whose chances at state 2 sum to
        1.5, where we use the true one.""",
    "tdrc-baird": """As published, the three gradient learners converge and the others do not. With
        `eta` equal to `alpha` their multiples miss: TDC's area is 1.2 times TDRC's, not 0.8, and
        GTD2's 4.4 times, not 1.5.""",
    "textbook-walk": """The least error is 0.256, at the published settings. True online TD(λ) stays
        stable at large steps.""",
    "textbook-cliff": """Q-learning learns the path along the edge and falls while it explores, so
        Sarsa earns more.""",
    "textbook-access-control": """The late rate is 2.64, which is barely within 15% of the
        textbook's 2.31. Solving the task exactly gives 2.748 for the best policy, 2.647 for the
        best ε-greedy one and 2.181 for accepting everyone. So our runs sit at the limit, and the
        textbook's figure is well below it. That may be one run's own estimate of its rate, where
        ours is the mean reward.""",
    "textbook-baird": """TD diverges in every run. TDC's projected error falls to near 0, while its
        value error stays near 2.""",
    "field-walks": """The correction adds nothing to TD(λ) on any walk. It helps GTD(λ) on two, and
        ETD(λ) on one, by more than 1%.""",
    "field-collision": """With a long trace and a decaying step, the three learners are level, and
        the correction's gains are under 2%.""",
    "field-four-rooms": """This is the one problem where the correction clearly helps tuned TD(λ).
        `auto` is an eighth worse than TD(λ). SwiftTD's setting is unstable here, and lies off the
        plot.""",
    "field-textbook": """On these on-policy problems, tuning picks the smallest `beta`: the
        correction is best left out. `auto` is within a tenth of tuned TD(λ).""",
    "field-baird": """TD(λ) and ETD(λ) can only be tuned to stand still. Returns cannot help, since
        the behaviour almost never follows the target for long. `auto` keeps TD bounded but does not
        solve the problem, and GTD(λ) does.""",
    "field-random": """The problems differ in size, discount, noise, policies and the scales of
        their features. The four largest gains are where those scales differ, which one `alpha`
        cannot suit.""",
    "field-access-control": """All three come near the best ε-greedy rate early, and are level.""",
    "tdrc-walks-eta": """With `eta` tuned, GTD2 agrees on all three walks. So the published plot
        probably tuned it, though the script does not.""",
    "tdrc-baird-eta": """Tuning `eta` closes most of that gap too. The multiples become 0.92 and
        1.23, in the published order.""",
    "field-cliff": """The correction gains about 5%, at the smallest `beta`. `auto` is level with
        tuned Sarsa(λ).""",
    "field-windy": """Even the smallest `beta` does a little harm. `auto` is 6% better than tuned
        Sarsa(λ).""",
    "field-acrobot": """The three are level. The scores are noisy, so the choice among ATDMC's 400
        settings is partly luck, and another might gain more.""",
    "collision-td": """Off-policy TD's errors are 0.317 and 0.105. The first interval is wide
        because each of the 50 runs draws its own features. ETD(λ) barely depends on λ. The three
        learners that cut their traces stop at 0.16, and V-trace equals Tree Backup because the
        target policy is deterministic.""",
    "collision-gradient": """At their best `eta`, three of these follow off-policy TD. Proximal
        GTD2(λ) is better at small λ, with 0.18 at 0. The best `eta` is picked on the runs that are
        drawn.""",
    "collision-emphatic": """The best `fade` gives ETD(λ)'s least error, over a wider range of
        steps. It too is picked on the runs that are drawn.""",
    "fast-dqn-ten": """`fast-dqn` is far better on Acrobot, FourRooms and MetaMaze, and much worse on
        DeepSea and FrozenLake, where it stops exploring too soon. The second table has the steps until the
        mean of three records has made 90% of DQN's whole gain. It cannot be under 1,000, and says little
        where DQN gains nothing.""",
    "minatar-games": """Scores are training returns over the last fifth of the steps. Aggregates divide
        them by those of Young and Tian's DQN at five million steps. SpaceInvaders is deterministic, so
        its greedy episodes are all the same one.""",
    "minatar-sticky": """With the original's chance of 0.1 that an action repeats.""",
}
