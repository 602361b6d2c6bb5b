"""jaxra's main job, on the coupled model and then on real sea surface temperature."""

from experiments import coupled, pacific
from experiments.output import picture_folder


def main() -> None:
    folder = picture_folder(__doc__)
    for experiment in (coupled, pacific):
        experiment.run(folder)
        print()
    print(f"The pictures are in {folder}/.")


if __name__ == "__main__":
    main()
