"""Figure 6: off-policy prediction with traces on the random walk."""

from tdax import Claim, Curves, Mean, Study

LEARNERS = {"TD(λ)": "td", "GTD(λ)": "tdc", "HTD(λ)": "htd", "ETD(λ)": "etd"}
FORMS = {"": "", " + equation 24": "+eq24", " + ATDMC": "+atdmc"}
OTHERS = [label for label in LEARNERS if label != "HTD(λ)"]
EARLY, FINAL = Mean("rmse", last=20), Mean("rmse", first=91)

study = Study(
    "random-walk",
    {label + form: name + FORMS[form] for label, name in LEARNERS.items() for form in FORMS},
    name="atdmc-fig6",
    title="Off-policy prediction on the random walk",
    seeds=100,
    figure=Curves("rmse", panels="family", log=True),
    claims=[
        *(
            Claim(f"{label} is accelerated by {form[3:]} (mean RMSE)", label + form, "<", label)
            for form in (" + equation 24", " + ATDMC")
            for label in LEARNERS
        ),
        *(
            Claim(
                f"HTD(λ) is faster than {label} (RMSE, episodes 1-20)", "HTD(λ)", "<", label, EARLY
            )
            for label in OTHERS
        ),
        *(
            Claim(f"HTD(λ) is less accurate than {label} (final RMSE)", "HTD(λ)", ">", label, FINAL)
            for label in OTHERS
        ),
        *(
            Claim(
                f"{form[3:].replace('eq', 'Eq')} makes HTD(λ) more accurate (final RMSE)",
                "HTD(λ)" + form,
                "<",
                "HTD(λ)",
                FINAL,
            )
            for form in (" + equation 24", " + ATDMC")
        ),
    ],
)
