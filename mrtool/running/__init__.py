"""Running a script with our FileWriter and FileReader in the place of MindSpore's."""
